"""The classroom in the browser. Only `pages` needs NiceGUI."""
