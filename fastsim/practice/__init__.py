"""The bystander trainer. Rules decide what happens; a model, when there is one, only judges and voices."""
