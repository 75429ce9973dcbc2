/* headless PORT: a server whose main thread has exited. At a byte, it calls getppid 7 times. */
#include <arpa/inet.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static pthread_t main_thread;

static void *serve(void *unused)
{
    char byte;
    pthread_join(main_thread, NULL);
    if (write(1, "ready\n", 6) != 6 || read(0, &byte, 1) != 1)
        exit(1);
    for (int i = 0; i < 7; i++)
        getppid();
    exit(0);
    return unused;
}

int main(int count, char **words)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(atoi(words[count - 1]))};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    int listener = socket(AF_INET, SOCK_STREAM, 0), on = 1;
    setsockopt(listener, SOL_SOCKET, SO_REUSEPORT, &on, sizeof on);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 1))
        return 1;
    pthread_t thread;
    main_thread = pthread_self();
    pthread_create(&thread, NULL, serve, NULL);
    pthread_exit(NULL);
}
