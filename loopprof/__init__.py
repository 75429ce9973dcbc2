"""Where an event-driven server's CPU goes, system call by system call."""
