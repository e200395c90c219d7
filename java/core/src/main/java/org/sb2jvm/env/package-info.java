/**
 * What a Java simulator implements, so that Python trains on the same class that Java later plays.
 *
 * <p>A simulator takes one of three forms: an {@link org.sb2jvm.env.Environment} is stepped for one
 * agent, a {@link org.sb2jvm.env.ParallelEnvironment} for several, and a {@link
 * org.sb2jvm.env.Simulation} owns its loop. For Python to make it, it needs a public constructor
 * with no argument, or one that takes the {@code config} as a {@code Map<String, String>}.
 */
package org.sb2jvm.env;
