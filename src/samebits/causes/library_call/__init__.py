"""One call into a library or an extension that gives different results from equal arguments."""
