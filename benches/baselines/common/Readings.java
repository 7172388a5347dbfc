import module java.base;

/** The output of generate.py, held as columns. */
final class Readings {
    record Device(String name, String site, double limit) {}

    final List<Device> devices = new ArrayList<>();
    final long[] ts;
    final long[] id;
    /** An index into {@link #devices}. */
    final int[] device;
    final int[] kind;
    final double[] value;
    final int[] qty;

    Readings(Path folder) throws IOException {
        var table = new Columns(folder, "devices");
        String[] names = table.strings("device", name -> name, String[]::new);
        String[] sites = table.strings("site", site -> site, String[]::new);
        double[] limits = table.doubles("limit_value");
        Map<String, Integer> places = new HashMap<>();
        for (int i = 0; i < names.length; i++) {
            places.put(names[i], i);
            devices.add(new Device(names[i], sites[i], limits[i]));
        }

        var stream = new Columns(folder, "readings");
        int[] placeOfEntry = stream.dictionary("device").stream().mapToInt(places::get).toArray();
        ts = stream.longs("ts");
        id = stream.longs("id");
        device = Arrays.stream(stream.ints("device")).map(entry -> placeOfEntry[entry]).toArray();
        kind = stream.ints("kind");
        value = stream.doubles("value");
        qty = stream.ints("qty");
    }
}
