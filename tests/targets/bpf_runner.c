/*
 * bpf_runner OBJECT PID: attaches a BPF object whose .bss starts with a pid and a result. Prints
 * the result once it is released.
 */
#include <bpf/libbpf.h>
#include <stdio.h>

#include "gate.h"

int main(int argc, char **argv)
{
    struct bpf_object *object = argc == 3 ? bpf_object__open(argv[1]) : NULL;
    if (!object || bpf_object__load(object))
        return 1;
    struct bpf_map *map = bpf_object__find_map_by_name(object, ".bss");
    uint64_t globals[8] = {atoi(argv[2])};
    size_t size = bpf_map__value_size(map);
    bpf_map__update_elem(map, &(int){0}, sizeof(int), globals, size, 0);
    for (struct bpf_program *each = NULL; (each = bpf_object__next_program(object, each));)
        if (!bpf_program__attach(each))
            return 1;
    wait_at_gate();
    bpf_map__lookup_elem(map, &(int){0}, sizeof(int), globals, size, 0);
    printf("%llu\n", (unsigned long long)globals[1]);
    return 0;
}
