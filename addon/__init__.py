"""Viewsmith: capture a scene, train a radiance field, get the shot back.

Imports wait until they are needed, so that `worker` can be used where there is no Blender.
"""


def register() -> None:
    from . import registration

    registration.register(_command_line)


def unregister() -> None:
    from . import registration

    registration.unregister()


def _command_line(argv: list[str]) -> int:
    from .commands.main import main

    return main(argv)
