"""Studies, and the runner that executes any set of tracked jobs.

`study_file` validates the settings, and `plan` expands them into one `RunConfig` per run. `runner`
submits each `WorkerJob` that has no finished run to one of the `pools`, where `execution` computes
its record in a child process. This module imports nothing, so that workers load only what they use.
"""
