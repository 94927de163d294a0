"""Every dataset format. Of those that a folder holds, the first is read."""

from viewsmith.datasets.formats import colmap, llff, transforms

FORMATS = (transforms.FORMAT, colmap.FORMAT, llff.FORMAT)
WRITERS = {name: writer for each in FORMATS for name, writer in each.writers.items()}
