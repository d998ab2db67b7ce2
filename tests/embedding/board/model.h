/* In place of a generated header, for the example's build: every type, with and without the loader.
 */

#define EVERY_OCTAVO_TYPES 0x1ff201ff
