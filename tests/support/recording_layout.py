"""Drawing panels where there is no window. Blender's own description of its layouts judges every call."""

import inspect
from types import SimpleNamespace

import bpy

_LAYOUT = bpy.types.UILayout.bl_rna


class RecordingLayout:
    """Its rows, columns and boxes all write into the same lists."""

    def __init__(self):
        vars(self).update(labels=[], buttons=[], fields=[], pictures=[], bars=[])

    @property
    def text(self):
        return " ".join(self.labels)

    def __setattr__(self, name, value):
        _check(_LAYOUT.properties[name], value)

    def __getattr__(self, name):
        parameters = {each.identifier: each for each in _LAYOUT.functions[name].parameters if not each.is_output}

        def call(*ordered, **named):
            given = dict(zip(parameters, ordered, strict=False)) | named
            for key, value in given.items():
                _check(parameters[key], value)
            assert {key for key, each in parameters.items() if each.is_required} <= given.keys()
            return self._record(name, **given)

        return call

    def _record(self, call, **given):
        if call in ("prop", "prop_enum"):
            field = given["data"].bl_rna.properties[given["property"]]
            assert call == "prop" or given["value"] in field.enum_items
            self.fields.append(given.get("value", given["property"]))
        elif call == "operator":
            module, name = given["operator"].split(".")
            getattr(getattr(bpy.ops, module), name).get_rna_type()
            self.buttons.append(name)
            self.labels.append(given.get("text", ""))
            return SimpleNamespace()
        elif call == "menu":
            assert issubclass(getattr(bpy.types, given["menu"]), bpy.types.Menu)
        elif call == "label":
            self.labels.append(given["text"])
        elif call == "template_icon":
            self.pictures.append(given["icon_value"])
        elif call == "progress":
            self.bars.append(given["text"])
        return (self, self) if call == "panel" else self


def _check(definition, value):
    if definition.type == "ENUM":
        assert value in definition.enum_items, value
    elif definition.type != "POINTER":
        kinds = {"STRING": str, "BOOLEAN": bool, "INT": int, "FLOAT": int | float}
        assert isinstance(value, kinds[definition.type]), (definition.identifier, value)


def draw(panel):
    """What a panel, menu or page of preferences shows in a 3D viewport's sidebar. Nothing, if its `poll` says so."""
    area = next(area for area in bpy.data.screens["Layout"].areas if area.type == "VIEW_3D")
    context = SimpleNamespace(
        scene=bpy.context.scene,
        preferences=bpy.context.preferences,
        space_data=area.spaces[0],
        region=SimpleNamespace(width=280),
    )
    layout = RecordingLayout()
    if not hasattr(panel, "poll") or panel.poll(context):
        # Only Blender can make an instance of the class itself.
        methods = {name: each for name, each in vars(panel).items() if inspect.isfunction(each)}
        type(panel.__name__, (), methods | {"layout": layout, "bl_rna": panel.bl_rna})().draw(context)
    return layout
