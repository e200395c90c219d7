/**
 * This package measures sb2jvm through its public API, against ONNX Runtime Java called directly.
 */
package org.sb2jvm.benchmarks;
