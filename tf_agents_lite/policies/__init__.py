"""Acting: actors, the loaded `Policy`, and exports."""
