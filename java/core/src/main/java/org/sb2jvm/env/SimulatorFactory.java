package org.sb2jvm.env;

import java.io.File;
import java.io.IOException;
import java.lang.reflect.Constructor;
import java.lang.reflect.Modifier;
import java.net.URL;
import java.net.URLClassLoader;
import java.util.LinkedHashMap;
import java.util.Map;
import org.sb2jvm.Version;

/** Creates instances of the user's simulator class, which it loads from the class path. */
final class SimulatorFactory {
  private SimulatorFactory() {}

  /**
   * Returns a new instance of the named class, which may implement {@link Environment}, {@link
   * ParallelEnvironment} or {@link Simulation}.
   */
  static ParallelEnvironment createSimulator(String className, Map<String, String> config)
      throws ReflectiveOperationException {
    Class<?> type = Class.forName(className);
    if (ParallelEnvironment.class.isAssignableFrom(type)) {
      return (ParallelEnvironment) callConstructor(type, config);
    }
    if (Environment.class.isAssignableFrom(type)) {
      return new SingleAgentAdapter((Environment) callConstructor(type, config));
    }
    if (Simulation.class.isAssignableFrom(type)) {
      return new SingleAgentAdapter(
          new SimulationAdapter((Simulation) callConstructor(type, config)));
    }
    throw new SimulatorContractException(
        "It must implement Environment, ParallelEnvironment or Simulation, of org.sb2jvm.env");
  }

  private static Object callConstructor(Class<?> type, Map<String, String> config)
      throws ReflectiveOperationException {
    if (Modifier.isAbstract(type.getModifiers())) {
      throw new SimulatorContractException("It is abstract. Name a class that can be instantiated");
    }
    Constructor<?> withConfig = publicConstructor(type, Map.class);
    if (withConfig != null) {
      return withConfig.newInstance(new LinkedHashMap<>(config));
    }
    if (!config.isEmpty()) {
      throw new SimulatorContractException(
          "It has no public constructor that takes the config, as a Map<String, String>");
    }
    Constructor<?> plain = publicConstructor(type);
    if (plain == null) {
      throw new SimulatorContractException(
          "It needs a public constructor with no argument, or with a Map<String, String>");
    }
    return plain.newInstance();
  }

  private static Constructor<?> publicConstructor(Class<?> type, Class<?>... parameters) {
    try {
      Constructor<?> constructor = type.getConstructor(parameters);
      // The constructor is made accessible, so that the simulator's class need not be public.
      constructor.setAccessible(true);
      return constructor;
    } catch (NoSuchMethodException e) {
      return null;
    }
  }

  /**
   * Throws if the user's class path holds another version of sb2jvm-core. The copy that Python
   * supplies comes first on the class path and hides the user's, so a separate class loader looks
   * at the other entries.
   */
  static void requireSameLibraryVersion() throws IOException, ReflectiveOperationException {
    String[] entries = System.getProperty("java.class.path").split(File.pathSeparator);
    URL[] usersEntries = new URL[entries.length - 1];
    for (int i = 1; i < entries.length; i++) {
      usersEntries[i - 1] = new File(entries[i]).toURI().toURL();
    }
    try (URLClassLoader loader = new URLClassLoader(usersEntries, null)) {
      URL core = loader.getResource("org/sb2jvm/Policy.class");
      if (core == null) {
        return;
      }
      // Release 0.1.0 is the only one without the class Version.
      Object version = "0.1.0";
      if (loader.getResource("org/sb2jvm/Version.class") != null) {
        version = loader.loadClass(Version.class.getName()).getMethod("current").invoke(null);
      }
      if (!version.equals(Version.current())) {
        throw new SimulatorContractException(
            String.format(
                "The class path has sb2jvm-core %s (%s), but Python has sb2jvm %s. Use one version"
                    + " for both: `sb2jvm library` writes the core that matches Python",
                version, core.getPath().replaceFirst("!.*", ""), Version.current()));
      }
    }
  }
}
