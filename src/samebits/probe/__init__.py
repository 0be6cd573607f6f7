"""What lives inside the user's process, whatever its framework. Standard library only."""
