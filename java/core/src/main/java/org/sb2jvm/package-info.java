/**
 * This package runs reinforcement-learning policies that {@code python -m sb2jvm export} wrote.
 *
 * <p>Start at {@link org.sb2jvm.PolicyRunner#load} for one agent, or at {@link org.sb2jvm.Policy}
 * for many.
 */
package org.sb2jvm;
