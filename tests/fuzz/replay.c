/* Stands in for libFuzzer where there is only gcc: runs each input on stdin, which follows its 32-bit length. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int main(void) {
    size_t count = 0;
    for (uint32_t size; fread(&size, sizeof size, 1, stdin); count++) {
        uint8_t *data = malloc(size); /* exactly its size, so that the sanitizer sees a byte too many */
        LLVMFuzzerTestOneInput(data, fread(data, 1, size, stdin));
        free(data);
    }
    printf("%zu\n", count);
}
