"""One operation that gives different results from identical inputs."""
