/* The usual way to time calls, which the benchmark compares with: a line for each. */
#pragma D option quiet
#pragma D option switchrate=50hz

sdt:raw_syscalls::sys_enter /pid == $1/ { self->entered_ns = timestamp; }

sdt:raw_syscalls::sys_exit /self->entered_ns/
{
	printf("%d,call_%d,%d\n", timestamp / 1000000, arg0 & 1023, timestamp - self->entered_ns);
	self->entered_ns = 0;
}

tick-100ms { printf("ready\n"); }
