/**
 * The Java engine runs the operators of an exported ONNX graph with no dependencies.
 *
 * <p>{@link org.sb2jvm.engine.OnnxFile} reads the file, {@link org.sb2jvm.engine.Program} plans it
 * once, and each {@link org.sb2jvm.engine.Workspace} runs the plan in its own buffers. The package
 * is internal to sb2jvm and may change in any release.
 *
 * <p>Some words recur. A <i>slot</i> is the index of a tensor's buffer. A <i>product</i> multiplies
 * some <i>rows</i> of inputs by a weight matrix; its <i>depth</i> is the count of inputs in a row,
 * and its <i>width</i> the count of results. A <i>patch</i> is the part of an image under a
 * convolution's window. A <i>group</i> is the part of a batch that one plan computes at once.
 * <i>Kernels</i> are the inner loops.
 *
 * <p>Loading is meant to take a few milliseconds in a fresh JVM, so loading uses no lambdas,
 * streams or regular expressions, and joins strings only on the way to an exception.
 */
package org.sb2jvm.engine;
