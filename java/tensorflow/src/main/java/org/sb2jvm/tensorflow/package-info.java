/**
 * This package runs exported policies on TensorFlow. On the class path, it makes {@code
 * Engine.TENSORFLOW} work.
 */
package org.sb2jvm.tensorflow;
