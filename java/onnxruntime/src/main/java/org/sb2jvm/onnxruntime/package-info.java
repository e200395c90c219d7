/**
 * This package runs exported policies on ONNX Runtime. On the class path, it makes {@code
 * Engine.ONNX_RUNTIME} work.
 */
package org.sb2jvm.onnxruntime;
