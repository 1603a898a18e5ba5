"""Time every command, route, console page and report, on a small cluster and a very large one."""
