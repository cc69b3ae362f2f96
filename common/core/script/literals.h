/* literals.h: Distinguishes a script's code from its comments, strings and regular expressions, without parsing it. */
#pragma once

/* Overwrites comments and literals in `text` with spaces. */
void literals_blank(char *text);
