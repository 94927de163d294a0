"""Viewsmith: capture a scene, train a radiance field, get the shot back.

Imports wait until `register`, so that `worker` can be used where there is no Blender.
"""


def register() -> None:
    from . import registration

    registration.register()


def unregister() -> None:
    from . import registration

    registration.unregister()
