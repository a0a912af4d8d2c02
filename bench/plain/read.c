#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

int main(int argc, char **argv) {
    FILE *file = argc == 3 ? fopen(argv[1], "rb") : NULL;
    struct stat info;
    if (!file || fstat(fileno(file), &info) || fseek(file, atol(argv[2]), SEEK_SET)) return 1;
    printf("%zu bytes\n", fread(malloc(info.st_size), 1, info.st_size, file));
}
