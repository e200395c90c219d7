"""The user's JDK: finding it, compiling the Java core with it, and starting its JVM in this process."""
