"""The trainers, and the model that each of them returns."""
