"""Every command. No other folder prints or exits."""
