"""The rules of docs/model.md, written once for every vector width and the GPU."""
