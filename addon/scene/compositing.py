"""The field in the compositor, in front of and behind what Blender renders."""

from typing import Any

import bpy

from ..blender.marking import is_marked, mark
from .sequences import align

_COLUMN = 220


def wire_field(scene: Any, colour: Any, depth: Any) -> None:
    """Add the field just before the output, so that the nodes already there go on working. Once is enough."""
    tree, output = _tree_and_output(scene)
    scene.render.use_compositing = True
    layer = next(layer for layer in scene.view_layers if layer.use)
    layer.use_pass_z = True
    if field_nodes(scene):
        return
    left, top = output.location
    frame = tree.nodes.new("NodeFrame")
    frame.label = "Viewsmith"

    def add(kind: str, column: int, drop: int) -> Any:
        node = tree.nodes.new(kind)
        node.location, node.parent = (left + column * _COLUMN, top - drop), frame
        mark(node)
        return node

    render = add("CompositorNodeRLayers", 0, 0)
    render.scene, render.layer = scene, layer.name
    field, field_depth = add("CompositorNodeImage", 0, 420), add("CompositorNodeImage", 0, 840)
    field.image, field_depth.image = colour, depth
    picture = output.inputs[0].links[0].from_socket if output.inputs[0].is_linked else render.outputs["Image"]

    nearer = add("ShaderNodeMath" if bpy.app.version >= (5, 0) else "CompositorNodeMath", 2, 600)
    nearer.operation = "LESS_THAN"
    tree.links.new(field_depth.outputs[0], nearer.inputs[0])
    tree.links.new(render.outputs["Depth"], nearer.inputs[1])
    # The field goes under the render, then over it where it is nearer. Depth Combine would lose its soft edges.
    farther = add(nearer.bl_idname, 2, 400)
    farther.operation, farther.inputs[0].default_value = "SUBTRACT", 1
    tree.links.new(nearer.outputs[0], farther.inputs[1])

    def over(column: int, background: Any, foreground: Any, share: Any = None) -> Any:
        node = add("CompositorNodeAlphaOver", column, 100)
        # By type, since Blender 5 reordered the sockets.
        colours = [socket for socket in node.inputs if socket.type == "RGBA"]
        for source, socket in zip((background, foreground), colours, strict=True):
            tree.links.new(source, socket)
        if share is not None:
            tree.links.new(share, next(socket for socket in node.inputs if socket.type == "VALUE"))
        return node.outputs[0]

    hidden = add("CompositorNodeSetAlpha", 3, 400)  # Multiplies colour and alpha alike.
    tree.links.new(field.outputs[0], hidden.inputs[0])
    tree.links.new(farther.outputs[0], hidden.inputs["Alpha"])
    result = over(5, over(4, hidden.outputs[0], picture), field.outputs[0], nearer.outputs[0])
    tree.links.new(result, output.inputs[0])
    output.location.x = left + 6.3 * _COLUMN


def field_nodes(scene: Any) -> list[Any]:
    """Our image nodes: none if the field is not wired in."""
    tree = _tree(scene)
    return [node for node in tree.nodes if is_marked(node) and node.type == "IMAGE"] if tree else []


def align_field(scene: Any, frame_start: int, frames: int) -> None:
    for node in field_nodes(scene):
        align(node, frame_start, frames)


def _tree(scene: Any) -> Any:
    return scene.compositing_node_group if bpy.app.version >= (5, 0) else scene.node_tree


def _tree_and_output(scene: Any) -> tuple[Any, Any]:
    if bpy.app.version < (5, 0):
        scene.use_nodes, kind = True, "CompositorNodeComposite"
    else:
        kind = "NodeGroupOutput"
        if scene.compositing_node_group is None:
            scene.compositing_node_group = bpy.data.node_groups.new("Compositor Nodes", "CompositorNodeTree")
        interface = scene.compositing_node_group.interface
        if not any(getattr(item, "in_out", "") == "OUTPUT" for item in interface.items_tree):
            interface.new_socket("Image", in_out="OUTPUT", socket_type="NodeSocketColor")
    tree = _tree(scene)
    outputs = [node for node in tree.nodes if node.bl_idname == kind]
    active = [node for node in outputs if getattr(node, "is_active_output", node.inputs[0].is_linked)]
    return tree, (active or outputs or [tree.nodes.new(kind)])[0]
