"""Every problem of a cfg, its weights and its data set, found by running the real readers on past each one."""
