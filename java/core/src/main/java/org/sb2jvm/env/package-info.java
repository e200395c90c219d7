/**
 * This package holds the interfaces that a Java simulator implements, so that Python trains on the
 * same class in which Java later runs the policy.
 *
 * <p>A simulator takes one of three forms: an {@link org.sb2jvm.env.Environment} is stepped for one
 * agent, a {@link org.sb2jvm.env.ParallelEnvironment} for several, and a {@link
 * org.sb2jvm.env.Simulation} owns its loop. For Python to make it, it needs a public constructor
 * with no argument, or one that takes the {@code config} as a {@code Map<String, String>}.
 */
package org.sb2jvm.env;
