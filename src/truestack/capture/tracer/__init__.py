"""The process that the ptrace sampler starts. It needs the standard library alone."""
