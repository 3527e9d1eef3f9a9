"""The fitting functions and the model that they return."""
