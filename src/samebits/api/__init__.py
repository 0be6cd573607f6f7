"""The functions that `import samebits` offers."""
