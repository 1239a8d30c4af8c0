"""The one place that reads and writes users' files, in the forms in which people and their programs save them."""
