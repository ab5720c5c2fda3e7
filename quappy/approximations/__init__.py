"""The forms that a posterior takes, as numbers only."""
