"""Launches runs, decides which to launch next, and arrives at the causes and the smallest fix."""
