/**
 * These are the interfaces that an engine implements. An engine evaluates a graph, and knows
 * nothing of spaces, masks or episodes. Applications do not use this package.
 */
package org.sb2jvm.spi;
