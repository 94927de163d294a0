"""What Blender and the backend share. All but `process.lock` needs only the standard library and NumPy."""
