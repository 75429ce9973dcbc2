#include "loops/inspector.h"

#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/clock.h"
#include "support/fail.h"
#include "support/stops.h"

/* For each question, however often it is asked. */
static const uint64_t PATIENCE_NS = 500 * NS_PER_MS;

static pid_t child_pid;
static int line_fd;
static struct question open_question;
static uint64_t asked_ns; /* 0 unless there is one */

static void answer_questions(void)
{
    static struct answer answer;
    for (struct question question; read(STDIN_FILENO, &question, sizeof question) > 0;) {
        answer.object[0] = '\0';
        if (question.object.inode)
            name_object(answer.object, question.pid, &question.object);
        send(STDIN_FILENO, &answer, sizeof answer, 0);
    }
}

static void end_child(void)
{
    kill(child_pid, SIGKILL);
    waitpid(child_pid, NULL, asked_ns ? WNOHANG : 0);
}

void inspector_start(void)
{
    int ends[2];
    signal(SIGCHLD, SIG_DFL); /* so that its pid stays its own until we have ended it */
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) || (child_pid = fork()) < 0)
        fail("cannot start a process: %m. Raise the limit on processes (ulimit -u, or TasksMax).");
    if (!child_pid) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(ends[1], STDIN_FILENO);
        closefrom(STDOUT_FILENO);
        answer_questions();
        _exit(EXIT_SUCCESS);
    }
    close(ends[1]);
    line_fd = ends[0];
    atexit(end_child);
}

static bool receive(struct answer *answer, uint64_t until_ns)
{
    if (stops_wait(line_fd, MIN(until_ns, asked_ns + PATIENCE_NS)) != WAKE_INPUT)
        return false;
    asked_ns = 0;
    return read(line_fd, answer, sizeof *answer) == sizeof *answer;
}

bool inspect(const struct question *question, struct answer *answer, uint64_t until_ns)
{
    if (asked_ns) {
        if (!receive(answer, until_ns))
            return false;
        if (memcmp(question, &open_question, sizeof *question) == 0)
            return true;
    }
    if (send(line_fd, question, sizeof *question, MSG_DONTWAIT) < 0)
        return false;
    memcpy(&open_question, question, sizeof *question);
    asked_ns = monotonic_ns();
    return receive(answer, until_ns);
}
