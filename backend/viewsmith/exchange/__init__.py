"""What Blender and the backend share. Only the standard library and NumPy may be imported here."""
