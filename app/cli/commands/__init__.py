"""One module for each subcommand, named after it, that defines `run_command(arguments, output)`."""
