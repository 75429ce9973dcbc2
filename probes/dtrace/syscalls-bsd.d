#!/usr/sbin/dtrace -s
/*
 * Times every system call of a process, its threads and its descendants, on FreeBSD and macOS.
 *
 *     sudo dtrace -s syscalls-bsd.d -p PID > totals.txt     (Ctrl-C ends it)
 *     loopprof report totals.txt
 *
 * Prints running totals each second, keyed by [row, call]. A row is a thread id, or -1 for the
 * threads past MAX_ROWS. A kevent with no room for events only registers changes, and is counted
 * as kevent:register. CPU time is from vtimestamp.
 */

/* posix_spawn is a system call on macOS only. */
#pragma D option zdefs
#pragma D option quiet
#pragma D option switchrate=50hz
#pragma D option aggrate=50hz
#pragma D option aggsize=8m
#pragma D option dynvarsize=32m
#pragma D option strsize=40

inline int64_t INTERVAL_NS = 1000000000;
inline int FOLLOW_CHILDREN = 1;
inline int HEARTBEAT = 0;
inline int MAX_ROWS = 256;
inline int OTHER_THREADS = -1;
inline int JUST_RETURN = -2; /* The kernel's code for a success that sets registers, as in exec. */

int64_t start_ns, period, rows, probes_fired;
/* Keyed by thread id where the profile probe needs them: macOS hides self-> from interrupts. */
int64_t traced[int64_t], pid_of[int64_t], row_of[int64_t], settled_ns[int64_t];
self int64_t entered_ns, entered_cpu_ns;
self uintptr_t child_pid_address;
self string call;
this int64_t row, now, ns, shift, child;

/* Once the target has ended, its pid may go to another process. */
inline int IS_PROGENY = traced[$target] && progenyof($target);

BEGIN
{
	traced[$target] = 1;
}

/* zdefs would let a system with no syscall probes give an empty report. DTrace's calls fire this. */
syscall:::entry
/!probes_fired/
{
	probes_fired = 1;
}

tick-10ms
/!probes_fired && ++period > 200/
{
	printf("error: no probes fire for system calls\n");
	exit(1);
}

syscall:::entry, profile-101
/(this->row = row_of[tid]) == 0 && start_ns &&
    (traced[pid] || (FOLLOW_CHILDREN && (traced[ppid] || IS_PROGENY)))/
{
	this->row = row_of[tid] =
	    pid_of[tid] == pid || (!pid_of[tid] && rows++ < MAX_ROWS) ? tid : OTHER_THREADS;
	pid_of[this->row] = pid;
	traced[pid] = 1;
	settled_ns[tid] = vtimestamp;
	@pid[this->row] = max(pid);
	@thread_name[this->row, execname] = max(timestamp);
}

syscall:::entry
/this->row/
{
	self->call = probefunc;
}

syscall::*kevent*:entry
/this->row && (int)arg4 == 0/
{
	self->call = strjoin(probefunc, ":register");
}

syscall:::entry
/this->row/
{
	@calls[this->row, self->call] = count();
	@entered_ns[this->row, self->call] = max(timestamp);
	self->entered_cpu_ns = vtimestamp;
	self->entered_ns = timestamp;
}

syscall:::return
/(this->row = self->entered_ns ? row_of[tid] : 0)/
{
	this->now = timestamp;
	this->ns = this->now - self->entered_ns;
	@cpu_ns[this->row, self->call] = sum(vtimestamp - self->entered_cpu_ns);
	@timed[this->row, self->call] = count();
	@wall_ns[this->row, self->call] = sum(this->ns);
	@max_ns[this->row, self->call] = max(this->ns);
	@bytes[this->row, self->call] = sum((int)arg1 > 0 ? (int)arg1 : 0);
	@returned_ns[this->row] = max(this->now);
	self->entered_ns = 0;

	/* A bucket keeps the top five bits of the duration. */
	this->shift = this->ns >> 36 ? 32 : 0;
	this->shift += this->ns >> (this->shift + 20) ? 16 : 0;
	this->shift += this->ns >> (this->shift + 12) ? 8 : 0;
	this->shift += this->ns >> (this->shift + 8) ? 4 : 0;
	this->shift += this->ns >> (this->shift + 6) ? 2 : 0;
	this->shift += this->ns >> (this->shift + 5) ? 1 : 0;
	@histogram[self->call, this->ns >> this->shift << this->shift] = count();
}

syscall:::return
/this->row && (int)arg1 == -1 && errno && errno != JUST_RETURN/
{
	@errors[this->row, self->call, errno] = count();
}

syscall:::return, profile-101, proc:::lwp-exit
/(this->row = row_of[tid])/
{
	this->now = vtimestamp;
	@charged_ns[this->row] = sum(this->now - settled_ns[tid]);
	settled_ns[tid] = this->now;
}

proc:::exec-success
/row_of[tid]/
{
	@thread_name[row_of[tid], execname] = max(timestamp);
}

/* Forks are followed so that an orphan stays traced. An untraced fork clears a reused pid. */
syscall::posix_spawn:entry
/row_of[tid]/
{
	self->child_pid_address = arg0;
}

syscall::*fork:return, syscall::posix_spawn:return
/(this->child = self->child_pid_address && arg1 == 0 ?
    *(int *)copyin(self->child_pid_address, sizeof (int)) : (int)arg1) > 0/
{
	traced[this->child] = FOLLOW_CHILDREN && row_of[tid];
}

syscall::*fork:return, syscall::posix_spawn:return
/this->child > 0 && traced[this->child]/
{
	printf("loopprof new-process %d\n", this->child);
}

syscall::posix_spawn:return
{
	self->child_pid_address = 0;
}

proc:::lwp-exit, proc:::exit
/row_of[tid]/
{
	@returned_ns[row_of[tid]] = max(timestamp);
	row_of[tid] = settled_ns[tid] = self->entered_ns = self->entered_cpu_ns = 0;
	self->call = 0;
}

proc:::exit
{
	traced[pid] = 0;
}

tick-10ms
/!start_ns && probes_fired/
{
	start_ns = timestamp;
	period = 0;
	printf("loopprof start format=1 tracer=dtrace os=bsd arch=unknown pid=%d ns=%d time=%d.%09d\n",
	    $target, start_ns, walltimestamp / 1000000000, walltimestamp % 1000000000);
}

tick-10ms
/HEARTBEAT && start_ns/
{
	printf("loopprof heartbeat %d\n", timestamp);
}

tick-10ms, END
/start_ns && ((timestamp - start_ns + 5000000) / INTERVAL_NS > period || probename == "END")/
{
	period = (timestamp - start_ns + 5000000) / INTERVAL_NS;
	printf("loopprof %s %d\n", probename == "END" ? "final" : "totals", timestamp);
	printa("@calls[%d, %s]: %@d\n", @calls);
	printa("@timed[%d, %s]: %@d\n", @timed);
	printa("@errors[%d, %s, %d]: %@d\n", @errors);
	printa("@bytes[%d, %s]: %@d\n", @bytes);
	printa("@wall_ns[%d, %s]: %@d\n", @wall_ns);
	printa("@cpu_ns[%d, %s]: %@d\n", @cpu_ns);
	printa("@max_ns[%d, %s]: %@d\n", @max_ns);
	printa("@histogram[%s, %d]: %@d\n", @histogram);
	printa("@entered_ns[%d, %s]: %@d\n", @entered_ns);
	printa("@returned_ns[%d]: %@d\n", @returned_ns);
	printa("@charged_ns[%d]: %@d\n", @charged_ns);
	printa("@pid[%d]: %@d\n", @pid);
	printa("@thread_name[%d]: %s\n", @thread_name);
	printf("@written_totals: %d\n", period);
}
