"""One run of a command over its images, from the plan to the written files. Start at `running`."""
