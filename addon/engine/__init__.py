"""The VIEWSMITH render engine."""
