"""What is known of CUDA: the table of hazards, their rehearsal on a CPU, and a digest for GPUs."""
