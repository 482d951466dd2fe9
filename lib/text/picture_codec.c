/* The library's code, which comes in its headers. Only the child of picture_shrink.c runs it. */
#ifndef __clang_analyzer__
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_WRITE_IMPLEMENTATION
#endif
#include "text/picture_codec.h"
