/**
 * This package holds the statistics and the rules behind {@link org.sb2jvm.ObservationCheck}. It is
 * internal to sb2jvm and may change in any release.
 */
package org.sb2jvm.check;
