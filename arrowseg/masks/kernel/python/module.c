/* The extension module. _kernel.pyi describes its functions. */
#include "binding.h"

static struct PyModuleDef MODULE = {PyModuleDef_HEAD_INIT, .m_name = "arrowseg.masks._kernel"};

PyMODINIT_FUNC PyInit__kernel(void) {
    PyMethodDef *tables[] = {CODEC_FUNCTIONS, MEMO_FUNCTIONS, PIXEL_FUNCTIONS, RLE_FUNCTIONS,
                             LABEL_FUNCTIONS, ALGEBRA_FUNCTIONS, DRAWING_FUNCTIONS, SCORING_FUNCTIONS};
    PyObject *module = PyModule_Create(&MODULE);
    for (size_t i = 0; module && i < sizeof tables / sizeof *tables; i++) {
        if (PyModule_AddFunctions(module, tables[i]) < 0) Py_CLEAR(module);
    }
    return module;
}
