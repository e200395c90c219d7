/**
 * The Java engine: runs the operators of an exported ONNX graph with no dependencies.
 *
 * <p>{@link org.sb2jvm.engine.OnnxFile} reads the file, {@link org.sb2jvm.engine.Program} plans it
 * once, and each {@link org.sb2jvm.engine.Workspace} runs the plan in its own buffers. The package
 * is internal to sb2jvm and may change in any release.
 *
 * <p>Loading is meant to take a few milliseconds in a fresh JVM, so loading uses no lambdas,
 * streams or regular expressions, and joins strings only on the way to an exception.
 */
package org.sb2jvm.engine;
