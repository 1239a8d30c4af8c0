"""The trainer's pages. Importing any module here loads NiceGUI."""
