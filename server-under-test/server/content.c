#include "server/content.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/process.h"

#define ALPHABET_BYTES (26 * 10000)
#define MAX_GENERATED_BYTES (1UL << 30)
#define MAX_ROOT_BYTES (1UL << 30)

struct file {
    const char *path;
    size_t offset, size;
};

static FILE *store;
static const char *mapped_store;
static struct file *files;
static size_t file_count, file_capacity, root_length;

static void copy_to_store(const char *path)
{
    int source = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    char block[65536];
    ssize_t size = -1;
    while (source >= 0 && (size = read(source, block, sizeof block)) > 0)
        fwrite(block, 1, (size_t)size, store);
    if (size < 0)
        fail("cannot read %s: %s. Make it readable, or move it out of --root.", path,
             strerror(errno));
    close(source);
}

static int cache_file(const char *path, const struct stat *status, int kind, struct FTW *position)
{
    (void)position;
    if (kind == FTW_DNR || kind == FTW_NS)
        fail("cannot read %s. Make it readable, or move it out of --root.", path);
    if (!S_ISREG(status->st_mode))
        return 0;
    size_t offset = (size_t)ftello(store);
    if (offset - ALPHABET_BYTES + (size_t)status->st_size > MAX_ROOT_BYTES)
        fail("--root holds more than the 1 GiB that the server caches. Use a smaller folder.");
    if (file_count == file_capacity) {
        file_capacity = file_capacity * 2 + 64;
        files = realloc(files, file_capacity * sizeof *files);
    }
    char *url_path = strdup(path + root_length);
    if (!files || !url_path)
        fail("out of memory while reading --root. Use a smaller folder.");
    copy_to_store(path);
    files[file_count++] = (struct file){url_path, offset, (size_t)ftello(store) - offset};
    return 0;
}

static int compare_paths(const void *left, const void *right)
{
    return strcmp(((const struct file *)left)->path, ((const struct file *)right)->path);
}

static void cache_root(const char *root)
{
    struct stat status;
    char *real_root = realpath(root, NULL);
    if (!real_root || stat(real_root, &status) < 0 || !S_ISDIR(status.st_mode))
        fail_usage("--root needs a folder, and '%s' is not one.", root);
    root_length = strcmp(real_root, "/") == 0 ? 0 : strlen(real_root);
    if (nftw(real_root, cache_file, 16, FTW_PHYS) < 0)
        fail("cannot read %s: %s.", root, strerror(errno));
    if (files)
        qsort(files, file_count, sizeof *files, compare_paths);
    free(real_root);
}

void content_load(const char *root)
{
#ifdef __linux__
    store = fdopen(memfd_create("content", 0), "w+");
#else
    store = tmpfile();
#endif
    if (!store)
        fail("cannot create the content cache: %s.", strerror(errno));
    for (int i = 0; i < ALPHABET_BYTES; i++)
        fputc('a' + i % 26, store);
    if (root)
        cache_root(root);
    if (fflush(store) != 0 || ferror(store))
        fail("cannot fill the content cache: %s. Use a smaller --root.", strerror(errno));
    mapped_store = mmap(NULL, (size_t)ftello(store), PROT_READ, MAP_SHARED, fileno(store), 0);
    if (mapped_store == MAP_FAILED)
        fail("cannot map the content cache: %s. Use a smaller --root.", strerror(errno));
}

static bool find_generated(const char *path, struct body *body)
{
    if (strncmp(path, "/bytes/", strlen("/bytes/")) != 0)
        return false;
    const char *digits = path + strlen("/bytes/");
    char *end;
    *body = (struct body){mapped_store, ALPHABET_BYTES, strtoul(digits, &end, 10)};
    return *digits >= '0' && *digits <= '9' && *end == '\0' && body->size <= MAX_GENERATED_BYTES;
}

bool content_find(const char *path, struct body *body)
{
    if (find_generated(path, body))
        return true;
    bool is_home = strcmp(path, "/") == 0;
    struct file key = {.path = is_home ? "/index.html" : path};
    const struct file *file =
        files ? bsearch(&key, files, file_count, sizeof *files, compare_paths) : NULL;
    if (file)
        *body = (struct body){mapped_store + file->offset, file->size, file->size};
    return file || (is_home && find_generated("/bytes/1", body));
}

int content_descriptor(void)
{
    return fileno(store);
}

off_t content_offset(const char *data)
{
    return data - mapped_store;
}
